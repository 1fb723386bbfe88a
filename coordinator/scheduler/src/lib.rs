//! The partitioner and the scheduling state machine.
