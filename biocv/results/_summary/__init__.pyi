from ._conclusions import add_conclusions as add_conclusions
from ._formatting import format_count as format_count
from ._formatting import format_enumeration as format_enumeration
from ._formatting import format_p_value as format_p_value
from ._verdict import format_terminal_summary as format_terminal_summary
from ._verdict import serialize_verdict as serialize_verdict
from ._verdict import summarise_validation as summarise_validation
