package secret

// Hide is Redact that also hides the given secrets, and does not remember them.
func Hide(text string, secrets ...string) string {
	more := newIndex()
	for _, secret := range secrets {
		more.remember(secret)
	}
	return Redact(more.redact(text))
}
