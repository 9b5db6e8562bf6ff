package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
)

const (
	hoardPath = "/api/v1/namespaces/t3-0/configmaps"
	// hoarders is an owner, and more service accounts than have limits of their own.
	hoarders = 7
)

// hoard is a way to make the proxy hold memory: requests whose answers are never read.
type hoard struct {
	what string
	path func(i int) string
	// patch makes it a PATCH with this body.
	patch string
	// apart gives each request its own connection.
	apart bool
}

func hoardShapes() []hoard {
	const across = "/api/v1/configmaps?watch=1"
	same := func(path string) func(int) string { return func(int) string { return path } }
	distinct := func(i int) string { return fmt.Sprint(across, "&labelSelector=!k", i) }
	labels := make([]string, 20_000)
	for i := range labels {
		labels[i] = fmt.Sprintf(`"%x":""`, i)
	}
	return []hoard{
		{what: "watches across namespaces, alike", path: same(across)},
		{what: "each with its own selector", path: distinct},
		{what: "and its own connection", path: distinct, apart: true},
		{what: "with selectors of 30 KB", path: same(across + "&labelSelector=!k" + strings.Repeat(",!k", 10_000))},
		{what: "watches in one namespace", path: same(hoardPath + "?watch=1")},
		{what: "and each on its own connection", path: same(hoardPath + "?watch=1"), apart: true},
		{what: "lists across namespaces", path: same("/api/v1/secrets"), apart: true},
		{what: "node patches of 20,000 labels", path: same("/api/v1/nodes/n0?dryRun=All"), patch: `{"metadata":{"labels":{` + strings.Join(labels, ",") + `}}}`},
	}
}

// hoards has one tenant take all that its limits allow, and checks that another is served meanwhile.
func (b *bench) hoards(ctx context.Context) (string, error) {
	admin := b.direct(b.adminToken())
	err := admin.do(ctx, http.MethodPost, hoardPath, `{"metadata":{"name":"written"}}`)
	for i := range namespacesEach {
		manifest := fmt.Sprintf(`{"metadata":{"name":"large"},"stringData":{"filler":%q}}`, noise(700_000))
		err = errors.Join(err, admin.do(ctx, http.MethodPost, fmt.Sprint("/api/v1/namespaces/t3-", i, "/secrets"), manifest))
	}
	if err != nil {
		return "", err
	}
	var table strings.Builder
	table.WriteString("\n| The tenant's unread requests | Accepted | Peak memory |\n| --- | --- | --- |")
	for _, shape := range hoardShapes() {
		accepted, err := b.hoard(ctx, shape)
		if err != nil {
			return "", fmt.Errorf("%s: %w", shape.what, err)
		}
		fmt.Fprintf(&table, "\n| %s | %d | %s |", shape.what, accepted, takePeakMemory(b.proxy.Process))
	}
	return table.String(), nil
}

func (b *bench) hoard(ctx context.Context, shape hoard) (accepted int64, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	write := func(size int) error {
		return b.direct(b.adminToken()).do(ctx, http.MethodPatch, hoardPath+"/written", fmt.Sprintf(`{"data":{"filler":%q}}`, noise(size)))
	}
	// A new process, since Go gives memory back slowly.
	b.proxy.Kill()
	if err := errors.Join(b.proxy.Start(ctx), write(0)); err != nil {
		return 0, err
	}
	if accepted, err = b.sendUntilRefused(ctx, shape); err != nil {
		return 0, err
	}
	// Small events fill every buffer, and large ones the budgets.
	for _, size := range []int{10_000, 10_000, 10_000, 10_000, 30_000, 30_000, 30_000, 200_000, 200_000} {
		if err := write(size); err != nil {
			return 0, err
		}
	}
	other := b.through(b.owner("t0"))
	for range 20 {
		if err := other.do(ctx, http.MethodGet, "/api/v1/pods", ""); err != nil {
			return 0, err
		}
		time.Sleep(time.Second)
	}
	return accepted, nil
}

func (b *bench) sendUntilRefused(ctx context.Context, shape hoard) (int64, error) {
	method, abreast, each := http.MethodGet, 2, math.MaxInt
	if shape.patch != "" {
		// A patch is costly only until it is answered, so all go at once.
		method, abreast, each = http.MethodPatch, 200, 1
	}
	var sent, accepted atomic.Int64
	var sending errgroup.Group
	for i := range hoarders {
		token := b.owner("t3")
		if i > 0 {
			token = b.Tokens.Issue(authenticationv1.UserInfo{Username: fmt.Sprint("system:serviceaccount:t3-0:robot-", i), Groups: []string{"t3"}})
		}
		shared := b.proxy.SlowReader(token)
		for range abreast {
			sending.Go(func() error {
				for range each {
					sender := client{shared, b.proxy.URL}
					if shape.apart {
						sender.Client = b.proxy.SlowReader(token)
					}
					if _, err := sender.open(ctx, method, shape.path(int(sent.Add(1))), shape.patch); errors.Is(err, errRefused) {
						return nil
					} else if err != nil {
						return err
					}
					accepted.Add(1)
				}
				return nil
			})
		}
	}
	err := sending.Wait()
	return accepted.Load(), err
}

// noise is text that does not compress to nothing.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}
