package request

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestOnlyAMissingRouteIsDialledAgainAtOnce(t *testing.T) {
	answers := []error{syscall.ENETUNREACH, syscall.ENETUNREACH, syscall.ECONNREFUSED, nil}
	dial := onceRouted(func(context.Context, string, string) (_ net.Conn, err error) {
		err, answers = answers[0], answers[1:]
		return nil, err
	})
	if _, err := dial(t.Context(), "tcp", "imds.invalid:80"); !errors.Is(err, syscall.ECONNREFUSED) || len(answers) != 1 {
		t.Errorf("got %v, with %d answers left", err, len(answers))
	}
	if _, err := dial(t.Context(), "tcp", "imds.invalid:80"); err != nil {
		t.Error(err)
	}
}
