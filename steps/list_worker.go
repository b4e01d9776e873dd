package steps

func workerSteps() []step { return nil }
