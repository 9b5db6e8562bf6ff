package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// ownRate compares a tenant's throughput in some circumstance with the same tenant's without it, in turns.
func (b *bench) ownRate(ctx context.Context) (string, error) {
	// A round holds one request of the other party's.
	const round = 500 * time.Millisecond
	groups := []string{"t0"}
	for i := range 299 {
		groups = append(groups, fmt.Sprint("group-", i))
	}
	owner, neighbour, balancer := b.through(b.owner("t0")), b.through(b.owner("t1")), b.through("")
	var table strings.Builder
	table.WriteString("\n| Work | Share of its rate without that |\n| --- | --- |")
	for _, row := range []struct {
		name, path    string
		caller, other client
		othersPath    string
	}{
		{"get one pod beside another tenant", onePod, owner, neighbour, nodes},
		{"20 nodes beside another tenant", nodes, owner, neighbour, nodes},
		{"get one pod beside health checks", onePod, owner, balancer, "/healthz"},
		{name: "20 nodes in 300 groups", path: nodes, caller: b.through(b.owner(groups...))},
	} {
		var without, with samples
		for range b.rounds / 2 {
			if err := without.take(clients, round, owner.getter(ctx, row.path)); err != nil {
				return "", err
			}
			meanwhile, stop := context.WithCancel(ctx)
			if row.othersPath != "" {
				go wait.Until(func() { _ = row.other.getter(ctx, row.othersPath)(0) }, round, meanwhile.Done())
			}
			err := with.take(clients, round, row.caller.getter(ctx, row.path))
			if stop(); err != nil {
				return "", err
			}
		}
		fmt.Fprintf(&table, "\n| %s | %.2f |", row.name, with.perSecond()/without.perSecond())
	}
	return table.String(), nil
}

func (c client) getter(ctx context.Context, path string) sender {
	return func(int) error { return c.do(ctx, http.MethodGet, path, "") }
}
