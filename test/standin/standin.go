// Package standin imitates the Azure services that the agent talks to, from
// their documentation. Each is an http.Handler, safe for concurrent use, and
// knows nothing of the agent's own code.
package standin

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Fault replaces the answer to one request.
type Fault struct {
	// Status and Body are sent as they are. Status 0 means 200.
	Status int
	Body   string
	// RetryAfter sets the header, in whole seconds.
	RetryAfter time.Duration
	// Hang sends nothing until the client gives up.
	Hang bool
	// Drop closes the connection without an answer.
	Drop bool
	// Times is how many requests fail. 0 means one, and Forever all.
	Times int
}

// Forever, as Fault.Times, lasts until ClearFaults.
const Forever = -1

// Request is an entry of a stand-in's log.
type Request struct {
	Time   time.Time
	Remote string
	Host   string
	Path   string
	Query  url.Values
	Header http.Header
	// Status is 0 for a request that got no answer.
	Status int
	// RetryAfter is what the answer's header said.
	RetryAfter time.Duration
}

// script is the request log and fault queue of a stand-in.
type script struct {
	mu       sync.Mutex
	requests []Request
	faults   map[string][]Fault
}

// Requests returns every request so far, oldest first.
func (s *script) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// ClearFaults drops the faults that are still queued.
func (s *script) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *script) queue(name string, faults []Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults == nil {
		s.faults = map[string][]Fault{}
	}
	s.faults[name] = append(s.faults[name], faults...)
}

// answer is a response that has yet to be sent.
type answer struct {
	Fault
	header http.Header
}

func jsonAnswer[T any](status int, body T) answer {
	return answer{Fault: Fault{Status: status, Body: string(mustJSON(body))}}
}

func mustJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// serve logs r and sends the next fault of the named queue, or else what
// respond returns. respond runs with s.mu held.
func (s *script) serve(w http.ResponseWriter, r *http.Request, queue string, respond func(*http.Request) answer) {
	reply := s.decide(r, queue, respond)
	if reply.Hang {
		<-r.Context().Done()
	}
	if reply.Hang || reply.Drop {
		panic(http.ErrAbortHandler)
	}
	for name, values := range reply.header {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	if reply.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(reply.RetryAfter/time.Second)))
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write([]byte(reply.Body))
}

func (s *script) decide(r *http.Request, queue string, respond func(*http.Request) answer) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var reply answer
	if faults := s.faults[queue]; len(faults) == 0 {
		reply = respond(r)
	} else {
		reply.Fault = faults[0]
		if faults[0].Times > 1 {
			faults[0].Times--
		} else if faults[0].Times != Forever {
			s.faults[queue] = faults[1:]
		}
	}
	if reply.Status == 0 && !reply.Hang && !reply.Drop {
		reply.Status = http.StatusOK
	}
	reply.RetryAfter = (reply.RetryAfter + time.Second - 1).Truncate(time.Second)
	s.requests = append(s.requests, Request{
		Time: time.Now(), Remote: r.RemoteAddr, Host: r.Host, Path: r.URL.Path,
		Query: r.URL.Query(), Header: r.Header.Clone(), Status: reply.Status, RetryAfter: reply.RetryAfter,
	})
	return reply
}
