"""`comove run`: both stages in one process. Start reading at `service`.

readings -> Router -> <name>.routed -> the Tracking of each Shard -> <name>.deltas and the rest
"""
