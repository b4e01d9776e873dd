package steps

func controlPlaneSteps() []step {
	return []step{controlPlaneKeysStep(), etcdStep(), aggregationStep(), addonsStep(), kmsStep(), apiServerStep(), controlPlaneStep()}
}
