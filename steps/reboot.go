package steps

const stepReboot = "reboot"
