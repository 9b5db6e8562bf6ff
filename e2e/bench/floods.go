package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// politely sends one tenant's list every 10 ms, for as long as something else runs.
func (b *bench) politely(ctx context.Context, polite client, path string, into *samples, meanwhile func() error) error {
	var done atomic.Bool
	var both errgroup.Group
	both.Go(func() error {
		for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
			sent := time.Now()
			if err := polite.do(ctx, http.MethodGet, path, ""); err != nil {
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

// floods measures the polite tenant under another's clients that never pause, through the proxy and directly.
// Directly, both are ordinary users with a right to the whole kind, so that priority and fairness treats them alike.
func (b *bench) floods(ctx context.Context) (string, error) {
	const rounds, round = 4, 2 * time.Second
	if _, err := b.Run(ctx, b.Kubectl, "create", "clusterrolebinding", "readers", "--clusterrole=tenantgate:read-all", "--group=readers"); err != nil {
		return "", err
	}
	type side struct {
		polite, flooder client
		politely        string
		selectors       map[string]string
	}
	sides := []side{
		{b.direct(b.owner("polite", "readers")), b.direct(b.owner("flooder", "readers")), pool,
			map[string]string{nodes: "?labelSelector=pool%3Dp0", pods: "?labelSelector=of%3Dt1"}},
		{b.through(b.owner("t0")), b.through(b.owner("t1")), nodes, nil},
	}
	var table strings.Builder
	table.WriteString("\n| Flood | Its requests /s: direct / proxy | The neighbour's p50 ms | p99 ms |\n| --- | --- | --- | --- |")
	for _, shape := range []struct {
		clients int
		path    string
	}{{64, nodes}, {64, pods}, {8, nodes}, {8, pods}} {
		var during, flood [2]samples
		for range rounds {
			for i, s := range sides {
				send := func(int) error { return s.flooder.do(ctx, http.MethodGet, shape.path+s.selectors[shape.path], "") }
				if err := b.politely(ctx, s.polite, s.politely, &during[i], func() error { return flood[i].take(shape.clients, round, send) }); err != nil {
					return "", err
				}
			}
		}
		fmt.Fprintf(&table, "\n| %d clients list %s | %.0f / %.0f | %.0f / %.0f | %.0f / %.0f |", shape.clients, path.Base(shape.path), flood[0].perSecond(), flood[1].perSecond(),
			during[0].percentile(50), during[1].percentile(50), during[0].percentile(99), during[1].percentile(99))
	}
	return table.String(), nil
}

// junkTokens measures the polite tenant while 16 clients send tokens that are all different and all worthless.
func (b *bench) junkTokens(ctx context.Context) (string, error) {
	const senders, tokens = 16, 20_000
	polite, stranger := b.through(b.owner("t0")), b.through("")
	var calm, during samples
	var took time.Duration
	err := errors.Join(b.politely(ctx, polite, nodes, &calm, pause(5*time.Second)), b.politely(ctx, polite, nodes, &during, func() error {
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
