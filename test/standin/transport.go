package standin

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
)

// Transport delivers every request straight to handler, whatever its address.
// It opens no socket, so it also works inside a testing/synctest bubble.
func Transport(handler http.Handler) http.RoundTripper { return inProcess{handler} }

type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			resp, err = nil, cmp.Or(req.Context().Err(), io.ErrUnexpectedEOF)
		default:
			panic(cause)
		}
	}()
	received := req.Clone(req.Context())
	received.Host = cmp.Or(req.Host, req.URL.Host)
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, received)
	resp = recorder.Result()
	resp.Request = req
	return resp, nil
}
