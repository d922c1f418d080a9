"""The masking of a run's command, for reruns. It is in `forkmind.masking.commands`."""

from forkmind.masking.commands import mask_command as mask_command
from forkmind.masking.commands import unmask_command as unmask_command
