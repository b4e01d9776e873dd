package host

import "errors"

// ErrManagerAway marks a failure to talk to the service manager, which says nothing about the service.
var ErrManagerAway = errors.New("cannot reach the service manager")
