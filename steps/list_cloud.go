package steps

func cloudSteps() []step { return nil }
