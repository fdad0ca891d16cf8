"""--memory: follows the allocations and frees of the frameworks' tensors."""


def start() -> None:
    """At the start of an epoch, and in a forked child, which inherits the hooks."""


def switch_on(framework: str) -> None:
    """Never raises: what goes wrong becomes a warning."""


def switch_off() -> None:
    pass
