package steps

func hostSteps() []step {
	return []step{
		filesStep(),
		kernelStep(),
		journaldStep(),
		adminAccountStep(),
		chronyStep(),
		auditdStep(),
		rpcStep(),
		mtuStep(),
		dhcpv6Step(),
		azureCNIStep(),
		bpfMountStep(),
		containerdStep(),
		dockerStep(),
		rebootStep(),
		gpuStep(),
		reserveStep(),
	}
}
