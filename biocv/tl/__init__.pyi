from ._out import load as load
from ._result import Result as Result
