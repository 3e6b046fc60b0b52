import pytest

from jobferry.grid.identity import Identity
from tests.grid.samples import SUBJECT


@pytest.mark.parametrize(
    ("rules", "subject", "vo", "verdict"),
    [
        ([], SUBJECT, "atlas", None),
        (["VO:atlas"], None, "ATLAS", True),
        (["atlas"], None, "atlas", True),
        (["VO:atlas2", "VO:cms"], SUBJECT, "atlas", False),
        (["VO:atlas"], SUBJECT, None, None),
        (["VO:atlas"], None, "/atlas/Role=production", True),
        (["VOMS:/atlas/Role=NULL/Capability=NULL"], None, "atlas", True),
        (["VOMS:/atlas/*"], None, "atlas", True),
        (["VOMS:/atlas/Role=production"], None, "atlas", False),
        (["fqan:/atlas/Role=production"], None, "/atlas/Role=production/Capability=NULL", True),
        (["VO:atlas", "DENY:/atlas/Role=pilot"], None, "/atlas/Role=pilot", False),
        (["VO:atlas", "DENY:VOMS:/atlas/Role=pilot"], None, "atlas", True),
        (["VO:atlas", f"DENY:{SUBJECT}"], SUBJECT, "atlas", False),
        (["DENY:VO:cms"], None, "atlas", None),
        ([SUBJECT], SUBJECT.lower(), None, True),
        (["dn:CN=User One, O=Grid"], SUBJECT, None, True),
        ([SUBJECT], f"{SUBJECT}r", "atlas", False),
        ([SUBJECT, "VO:cms"], None, "atlas", None),
        (["ALL"], None, None, True),
        (["MYPROXY:x"], SUBJECT, "atlas", None),
    ],
)
def test_rules(rules, subject, vo, verdict):
    assert Identity(subject, vo).admitted_by(rules) is verdict
