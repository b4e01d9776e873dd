package steps

func controlPlaneSteps() []step { return nil }
