// The cost so far, at each moment. The charts by tool and by model need no script.

function drawSpending(rows, axis) {
  const chart = byId("spending").querySelector("svg");
  const { width, height } = chart.viewBox.baseVal;
  const calls = rows.filter((row) => row.kind === "model");
  const priced = calls.filter((row) => row.cost !== undefined).sort((a, b) => a.to - b.to);
  if (!priced.length) {
    chart.replaceWith(element("p", "none", "No model call has a known cost."));
    return;
  }
  const total = priced.reduce((sum, row) => sum + row.cost, 0);
  // One step for each column of the chart, however many calls fall in it.
  const steps = new Map();
  let spent = 0;
  for (const row of priced) {
    spent += row.cost;
    const y = height - (spent / (total || 1)) * (height - 2);
    steps.set(Math.round((row.to / axis.length) * width), y.toFixed(1));
  }
  const stairs = [...steps].map(([x, y]) => `H${x}V${y}`).join("");
  const path = `M0 ${height}${stairs}H${width}`;
  const unpriced = ({ cost, details }) =>
    cost === undefined && ("input_tokens" in details || "output_tokens" in details);
  const said = `${formatCost(total)}${calls.some(unpriced) ? " + unknown" : ""}`;
  chart.ariaLabel = `Cost rises to ${said}`;
  chart.querySelector(".area").setAttribute("d", `${path}V${height}Z`);
  chart.querySelector(".line").setAttribute("d", path);
  const [first, last] = [axis.timeAt(0), axis.timeAt(axis.length)];
  const ends = element("p", "ends");
  ends.append(
    element("span", "", formatTime(first, last - first)),
    element("span", "", `${said} by ${formatTime(last, last - first)}`),
  );
  chart.after(ends);
}
