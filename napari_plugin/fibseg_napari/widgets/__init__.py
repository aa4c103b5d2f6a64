"""Controls, dialogs, keys and wording that know nothing of a case."""
