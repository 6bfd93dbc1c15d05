"""What requests cost. Reports, imports and observers all get their figures here."""

from observers.prices.cost import Prices
from observers.prices.meter import Meter
from observers.prices.rates import Tokens, tokens_of
from observers.prices.spending import Spending

__all__ = ["Meter", "Prices", "Spending", "Tokens", "tokens_of"]
