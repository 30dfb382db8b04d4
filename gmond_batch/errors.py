"""The failures that we expect. Each message is one line that names the cause."""


class Error(Exception):
    """Something that the user can mend, so it is reported without a traceback."""


class SettingError(Error):
    """A setting, flag or configuration file cannot be used."""


class CommandError(Error):
    """A program is missing, failed or ran out of time."""


class ReplyError(Error):
    """A program's output cannot be read."""


class LimitError(Error):
    """Input is larger than `gmond_batch.limits` allows."""
