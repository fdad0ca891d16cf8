"""One line of results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    remark: str = ""
    at_most: float | None = None
    decimals: int = 1

    @property
    def missed(self) -> bool:
        return self.at_most is not None and self.value > self.at_most

    def __str__(self) -> str:
        line = f"  {self.name:<34}{self.value:>9.{self.decimals}f}{self.unit:<4} {self.remark}"
        if self.at_most is not None:
            line += f"  target {self.at_most:g}{self.unit}: {'MISSED' if self.missed else 'met'}"
        return line.rstrip()
