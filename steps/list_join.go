package steps

func joinSteps() []step { return nil }
