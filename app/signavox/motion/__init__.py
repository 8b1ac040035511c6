"""SMPL-X motion: the frame, the skeleton, kinematics, resampling and mirroring."""
