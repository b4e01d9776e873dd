package fault

// Code is an exit status.
type Code int

// Exit codes that any command may return.
const (
	OK             Code = 0
	Unclassified   Code = 1
	Usage          Code = 2
	ChangesPending Code = 3
)

// Exit codes that aks-engine or AKS have for the same cause.
const (
	ServiceStart     Code = 4
	FileWait         Code = 6
	EtcdHealth       Code = 11
	EtcdVolume       Code = 13
	EtcdStart        Code = 14
	EtcdConfig       Code = 15
	DockerStart      Code = 24
	ControlPlane     Code = 30
	KubeletStart     Code = 34
	KernelModule     Code = 49
	APIServerConnect Code = 51
	APIServerDNS     Code = 52
	GPUDriver        Code = 84
	Sysctl           Code = 103
	StackToken       Code = 120
	StackNetwork     Code = 121
	StackSubnet      Code = 122
	StackInterfaces  Code = 123
	TrustedCAs       Code = 161
	IMDS             Code = 234
)

// Exit codes for causes that aks-engine does not tell apart.
const (
	Certificate   Code = 60
	Clock         Code = 61
	APIServerTLS  Code = 62
	APIServerAuth Code = 63
	Discovery     Code = 64
	KeyVault      Code = 66
	CloudConfig   Code = 67
	NodeNotReady  Code = 68
	Hook          Code = 69
	Disk          Code = 70
	State         Code = 71
	Locked        Code = 72
	Deadline      Code = 73
	Interrupted   Code = 74
	Runtime       Code = 75
	NotInEffect   Code = 76
	Isolation     Code = 77
	LocalDisks    Code = 78
	Drain         Code = 79
	Rollout       Code = 80
)
