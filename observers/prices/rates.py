"""What a request used, and the prices that it is multiplied by."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from observers.config import Price
    from observers.events import AfterModelCall


class Tokens(NamedTuple):
    """`input` includes the cached ones, and `cache_write` includes `cache_write_1h`."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0

    @classmethod
    def counted(
        cls,
        given: int | None,
        output: int | None,
        read: int | None = None,
        write: int | None = None,
        hour: int | None = None,
        searches: int | None = None,
    ) -> "Tokens | None":
        """Return a host's counts, or `None` if it gave none. A negative one counts as 0."""
        if given is None and output is None and not (read or write or hour or searches):
            return None
        given = given if given and given > 0 else 0
        output = output if output and output > 0 else 0
        read = read if read and read > 0 else 0
        hour = hour if hour and hour > 0 else 0
        write = write if write and write > hour else hour
        searches = searches if searches and searches > 0 else 0
        # More cached tokens than input tokens: this host has left the cached ones out of the input.
        if read + write > given:
            given += read + write
        return cls(given, output, read, write, hour, searches)


def tokens_of(call: "AfterModelCall") -> Tokens | None:
    """Return what a call used, or `None` if it does not say."""
    return Tokens.counted(
        call.input_tokens,
        call.output_tokens,
        call.cache_read_tokens,
        call.cache_write_tokens,
        call.cache_write_1h_tokens,
        call.web_searches,
    )


class Rates(NamedTuple):
    """US dollars for one token of each kind, one search (`None` if unknown) and one request."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float | None
    request: float = 0.0

    @classmethod
    def given(cls, price: "Price") -> "Rates":
        """Return the rates of an entry in `[prices]`."""
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        hour = write if price.cache_write_1h is None else price.cache_write_1h
        per_million = cls(price.input, price.output, read, write, hour, price.web_search)
        return per_million.times(1e-6)

    def times(self, factor: float) -> "Rates":
        """Return the rates with those of tokens multiplied. Fees stay as they are."""
        given, output, read, write, hour = (rate * factor for rate in self[:5])
        return Rates(given, output, read, write, hour, self.web_search, self.request)

    def cost(self, tokens: Tokens) -> float | None:
        given, output, read, write, hour, searches = tokens
        if searches and self.web_search is None:
            return None
        return (
            self.request
            + self.input * (given - read - write)
            + self.output * output
            + self.cache_read * read
            + self.cache_write * (write - hour)
            + self.cache_write_1h * hour
            + (self.web_search or 0.0) * searches
        )


FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
