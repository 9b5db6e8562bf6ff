package watch

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/history"
	"github.com/tenantgate/tenantgate/internal/list"
	"github.com/tenantgate/tenantgate/internal/recheck"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// minTimeout is the API server's too: a watch that names no timeout ends between this and twice this.
const minTimeout = 30 * time.Minute

// Config holds what all watches share.
type Config struct {
	Client  *upstream.Client
	Store   tenancy.Source
	Decider decision.Decider
	Lister  *list.Lister
	History *history.History
	// Draining closes when the replica begins to shut down.
	Draining <-chan struct{}
}

// Server serves filtered watches.
type Server struct {
	config Config
	caches *caches
}

// NewServer returns a Server that has no watch of the API server open yet.
func NewServer(config Config) *Server {
	return &Server{config: config, caches: newCaches(config.Client)}
}

// UpstreamWatches returns how many watches of the API server are behind the filtered ones.
func (s *Server) UpstreamWatches() float64 { return float64(s.caches.open.Load()) }

// Caller is how a watch reaches the filters that admitted it.
type Caller struct {
	// Reauthenticate fails once the caller's credential no longer holds.
	Reauthenticate func(context.Context) error
	// NoteUnshared is called if the watch takes a watch of the API server for itself, which costs more memory.
	NoteUnshared func()
}

// ErrorEvent is an error that the client has been sent already, as the last event of its watch.
type ErrorEvent struct{ *apierrors.StatusError }

// Serve answers a watch that was decided to be filtered. It returns an ErrorEvent if the watch ended with one.
// Any other error comes before the response has begun.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, decided decision.Decision, caller Caller) error {
	query, err := s.config.Lister.Parse(r, decided)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeoutOf(query))
	defer cancel()
	writer := &eventWriter{response: w, request: r, format: query.Format, hangUp: cancel}
	defer writer.close()

	err = s.newWatch(decided, query, caller, writer).run(ctx)
	// The API server too sends 410 as an event.
	if !writer.started() && !apierrors.IsResourceExpired(err) {
		return err
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && ctx.Err() == nil {
		writer.fail(status.Status())
		return ErrorEvent{status}
	}
	// Any other end is a plain close, after which a client resumes.
	return nil
}

func (s *Server) newWatch(
	decided decision.Decision, query list.Query, caller Caller, writer *eventWriter,
) *filteredWatch {
	return &filteredWatch{
		config:   s.config,
		caches:   s.caches,
		initial:  decided,
		query:    query,
		caller:   caller,
		writer:   writer,
		rights:   recheck.NewRead(s.config.Decider, s.config.Store, decided),
		schedule: recheck.NewSchedule(s.config.Store),
		restores: s.config.Store.Restores(),
		scope:    decided.Scope,
	}
}

func timeoutOf(query list.Query) time.Duration {
	if seconds := query.Options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		return time.Duration(min(*seconds, 1<<31)) * time.Second
	}
	return minTimeout + rand.N(minTimeout) //nolint:gosec // Jitter.
}

// Expire answers a watch with a 410 event, as the API server would. Some clients retry an HTTP 410 for ever.
// It returns an ErrorEvent, or the error itself if that is no 410 or cannot be sent as an event.
func Expire(w http.ResponseWriter, r *http.Request, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	format, unacceptable := codec.Negotiate(r.Header.Get("Accept"), r.URL.Query(), true)
	if !ok || unacceptable != nil || !apierrors.IsResourceExpired(status) {
		return err
	}
	writer := &eventWriter{response: w, request: r, format: format, hangUp: func() {}}
	defer writer.close()
	writer.fail(status.Status())
	return ErrorEvent{status}
}
