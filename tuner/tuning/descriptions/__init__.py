"""Engine-neutral records that commands and reports show: reasons, findings and runs."""
