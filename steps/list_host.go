package steps

func hostSteps() []step {
	return []step{
		kernelStep(),
		journaldStep(),
		containerdStep(),
	}
}
