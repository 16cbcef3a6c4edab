"""The surveys whose alerts we read, and the layouts in which brokers pass them on."""

from broker_module.alerts.babamul import BABAMUL_RUBIN, BABAMUL_ZTF
from broker_module.alerts.elasticc import ELASTICC
from broker_module.alerts.fink import FINK
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF

KNOWN = {survey.name: survey for survey in (ZTF, RUBIN, ELASTICC)}
FROM_BROKERS = (*FINK.values(), BABAMUL_ZTF, BABAMUL_RUBIN)
