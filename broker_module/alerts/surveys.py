"""The surveys whose alerts we read."""

from broker_module.alerts.elasticc import ELASTICC
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF

KNOWN = {survey.name: survey for survey in (ZTF, RUBIN, ELASTICC)}
