package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// politely lists one tenant's nodes every 10 ms, for as long as something else runs.
func (b *bench) politely(ctx context.Context, polite client, into *samples, meanwhile func() error) error {
	var done atomic.Bool
	var both errgroup.Group
	both.Go(func() error {
		for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
			sent := time.Now()
			if err := polite.do(ctx, http.MethodGet, "/api/v1/nodes", ""); err != nil {
				return err
			}
			into.add(time.Since(sent))
		}
		return nil
	})
	err := meanwhile()
	done.Store(true)
	return errors.Join(err, both.Wait())
}

func pause(duration time.Duration) func() error {
	return func() error {
		time.Sleep(duration)
		return nil
	}
}

// floods measures the polite tenant alone, and from the first to the last request of another's clients that never pause.
func (b *bench) floods(ctx context.Context) (string, error) {
	const rounds, round = 6, 3 * time.Second
	polite, flooder, stranger := b.through(b.owner("t0")), b.through(b.owner("t1")), b.through("")
	var table strings.Builder
	table.WriteString("\n| Flood | Its requests /s | p50 ms: alone / during | p99 ms: alone / during | Times |\n| --- | --- | --- | --- | --- |")
	const nodes, pods = "/api/v1/nodes", "/api/v1/pods"
	list := func(path string) func(int) error {
		return func(int) error { return flooder.do(ctx, http.MethodGet, path, "") }
	}
	watch := func(int) error {
		events, err := flooder.open(ctx, http.MethodGet, pods+"?watch=1", "")
		if err != nil {
			return err
		}
		return events.Close()
	}
	for _, shape := range []struct {
		clients int
		what    string
		send    func(int) error
	}{
		{64, "list nodes", list(nodes)},
		{64, "list pods with -A", list(pods)},
		{64, "open watches of pods with -A", watch},
		{16, "list nodes", list(nodes)},
		{8, "list nodes", list(nodes)},
		{8, "list pods with -A", list(pods)},
		{2, "list pods with -A", list(pods)},
		{2, "loop on a rejected token", func(int) error { return stranger.isRefused(ctx, "revoked") }},
	} {
		var calm, during, flood samples
		for range rounds {
			if err := errors.Join(b.politely(ctx, polite, &calm, pause(round)),
				b.politely(ctx, polite, &during, func() error { return flood.take(shape.clients, round, shape.send) })); err != nil {
				return "", err
			}
		}
		fmt.Fprintf(&table, "\n| %d clients %s | %.0f | %.1f / %.1f | %.1f / %.1f | %.1f |", shape.clients, shape.what, flood.perSecond(),
			calm.percentile(50), during.percentile(50), calm.percentile(99), during.percentile(99), during.percentile(99)/calm.percentile(99))
	}
	return table.String(), nil
}

// junkTokens measures the polite tenant while 16 clients send tokens that are all different and all worthless.
func (b *bench) junkTokens(ctx context.Context) (string, error) {
	const senders, tokens = 16, 100_000
	polite, stranger := b.through(b.owner("t0")), b.through("")
	var calm, during samples
	var took time.Duration
	err := errors.Join(b.politely(ctx, polite, &calm, pause(10*time.Second)), b.politely(ctx, polite, &during, func() error {
		defer func(started time.Time) { took = time.Since(started) }(time.Now())
		sending, failed := errgroup.WithContext(ctx)
		sending.SetLimit(senders)
		for i := 0; i < tokens && failed.Err() == nil; i++ {
			sending.Go(func() error { return stranger.isRefused(ctx, fmt.Sprint("junk-", i)) })
		}
		return sending.Wait()
	}))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d refused in %.0f s. A tenant's p50 was %.1f ms alone and %.1f ms meanwhile, and its p99 %.1f ms and %.1f ms",
		tokens, took.Seconds(), calm.percentile(50), during.percentile(50), calm.percentile(99), during.percentile(99)), nil
}
