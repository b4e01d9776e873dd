package fault

// aks-engine's exit codes for reading a VM's network from Azure Stack Hub.
const (
	StackToken      Code = 120
	StackNetwork    Code = 121
	StackSubnet     Code = 122
	StackInterfaces Code = 123
)
