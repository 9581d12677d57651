"""The ways in which a call to R fails."""


class RError(RuntimeError):
    """A call to R failed."""


class RCodeError(RError):
    """The R code raised an error. The R process keeps running."""

    @property
    def reason(self) -> str:
        """The error message from R."""
        return self.args[0]

    def __str__(self) -> str:
        return f"R stopped with an error: {self.reason}"


class RUnavailableError(RError):
    """R or rpy2 is missing, or their versions are incompatible."""


class RCrashError(RError):
    """The R process terminated during a call."""


class RTimeoutError(RError, TimeoutError):
    """R did not reply within `timeout` seconds."""
