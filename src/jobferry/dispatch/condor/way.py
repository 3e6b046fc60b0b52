"""Reaching an HTCondor pool. Results arrive in the parcel's folder, so only sending and watching are its own."""

from typing import TYPE_CHECKING

from jobferry.dispatch.condor.watching import CondorInquiry
from jobferry.dispatch.shell_way import ShellWay
from jobferry.sites.site import Survey

if TYPE_CHECKING:
    from jobferry.dispatch.sending.shipment import Carrier


class CondorWay(ShellWay):
    # Each parcel's folder tells how it was sent, since the setting may have changed while its jobs were live.
    _INQUIRY = CondorInquiry

    def _carrier_for(self, survey: Survey) -> "type[Carrier]":
        from jobferry.dispatch.condor.sending import SandboxCarrier

        return super()._carrier_for(survey) if survey.cluster.shares_files else SandboxCarrier
