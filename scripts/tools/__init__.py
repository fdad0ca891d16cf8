"""The programs behind the scripts. They may import from tests/, but never the reverse."""
