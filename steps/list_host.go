package steps

func hostSteps() []step { return nil }
