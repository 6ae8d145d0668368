"""The accuracy study's campaign: workloads and traces, simulated under the steps' configs."""
