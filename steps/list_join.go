package steps

func joinSteps() []step { return []step{discoveryStep(), tlsBootstrapStep(), successMarkerStep()} }
