package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

const (
	hoardPath                 = "/api/v1/namespaces/t3-0/configmaps"
	hoarders, idleConnections = 50, 10_000
	memoryLimit               = 512 << 20
	lightLists                = 10
	// sendFor bounds the sending, since the guard makes room for more by ending the earlier ones.
	sendFor = 10 * time.Second
)

// hoard is a way to make the proxy hold memory: requests whose answers are never read.
type hoard struct {
	what string
	path func(i int) string
	// Requests with a body are costly only until they are answered, so they all go at once.
	method, body string
	header       http.Header
	// apart gives each request its own connection.
	apart bool
	// authenticated has each idle connection carry one request with a token first. Otherwise they send nothing.
	authenticated bool
}

func hoardShapes() []hoard {
	const across = "/api/v1/configmaps?watch=1"
	same := func(path string) func(int) string { return func(int) string { return path } }
	distinct := func(i int) string { return fmt.Sprint("/api/v1/secrets?watch=1", "&fieldSelector=type!%3Dk", i) }
	labels := make([]string, 9_000)
	for i := range labels {
		labels[i] = fmt.Sprintf(`"%x":""`, i)
	}
	reviews := hoard{
		what:   "reviews of 2 MB of rules",
		path:   same("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"),
		method: http.MethodPost,
		header: http.Header{"Content-Type": {"application/json"}},
		body:   `{"spec":{"namespace":"t3-4"}}`,
	}
	authenticated := reviews
	authenticated.what = "the same, beside idle connections that have sent a token"
	authenticated.authenticated = true
	return []hoard{
		{what: "watches across namespaces, alike", path: same(across)},
		{what: "each with its own upstream watch", path: distinct},
		{what: "with selectors of 30 KB", path: same(across + "&labelSelector=!k" + strings.Repeat(",!k", 10_000))},
		{what: "watches in one namespace, each on its own connection", path: same(hoardPath + "?watch=1"), apart: true},
		{what: "lists across namespaces", path: same("/api/v1/secrets"), apart: true},
		{
			what:   "lists as YAML",
			path:   same("/api/v1/secrets?limit=1"),
			header: http.Header{"Accept": {"application/yaml"}},
		},
		{
			what:   "node patches of 9,000 labels",
			path:   same("/api/v1/nodes/n0?dryRun=All"),
			method: http.MethodPatch,
			header: http.Header{"Content-Type": {"application/merge-patch+json"}},
			body:   `{"metadata":{"labels":{` + strings.Join(labels, ",") + `}}}`,
		},
		{
			what:   "refused CRDs of 49,000 tiny objects",
			path:   same("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
			method: http.MethodPost,
			header: http.Header{"Content-Type": {"application/json"}},
			body:   `{"spec":[{}` + strings.Repeat(`,{"a":0}`, 49_000) + `]}`,
		},
		reviews, authenticated,
	}
}

// hoards has many users take all that they can. It fails if a light one is not served meanwhile, or the proxy passes
// its limit.
func (b *bench) hoards(ctx context.Context) (string, error) {
	if err := b.loadHoard(ctx); err != nil {
		return "", err
	}
	var table strings.Builder
	table.WriteString(
		"\n| Their unread requests | Accepted | Peak memory | The light user's lists: served at once / after a retry |\n| --- | --- | --- | --- |")
	for _, shape := range hoardShapes() {
		accepted, retried, err := b.hoard(ctx, shape)
		peak := takePeakMemory(b.proxy.Process)
		if err == nil && peak.total > memoryLimit {
			err = fmt.Errorf("the proxy took %s", peak)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w%s", shape.what, err, &table)
		}
		fmt.Fprintf(&table, "\n| %s | %d | %s | %d / %d |", shape.what, accepted, peak, lightLists-retried, retried)
	}
	return table.String(), nil
}

func (b *bench) loadHoard(ctx context.Context) (err error) {
	admin := b.direct(b.adminToken())
	create := func(path, manifest string) { err = errors.Join(err, admin.do(ctx, http.MethodPost, path, manifest)) }
	create(hoardPath, `{"metadata":{"name":"written"}}`)
	for i := range namespacesEach {
		create(fmt.Sprint("/api/v1/namespaces/t3-", i, "/secrets"),
			fmt.Sprintf(`{"metadata":{"name":"large"},"stringData":{"filler":%q}}`, noise(700_000)))
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/t3-4/"
	create(rbac+"roles",
		`{"metadata":{"name":"long"},"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["get"],"resourceNames":["a"`+strings.Repeat(`,"a"`, 50_000)+`]}]}`)
	for i := range 10 {
		create(rbac+"rolebindings",
			fmt.Sprintf(`{"metadata":{"name":"long-%d"},"roleRef":{"kind":"Role","name":"long"},"subjects":[{"kind":"Group","name":"t3"}]}`, i))
	}
	return err
}

func (b *bench) hoard(ctx context.Context, shape hoard) (accepted int64, retried int, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	write := func(size int) error {
		return b.direct(b.adminToken()).do(ctx, http.MethodPatch, hoardPath+"/written",
			fmt.Sprintf(`{"data":{"filler":%q}}`, noise(size)))
	}
	// A new process, since Go gives memory back slowly.
	b.proxy.Kill()
	b.proxy, err = b.StartServer(ctx, cluster.Proxy, fmt.Sprint("--memory-limit-bytes=", memoryLimit), "--log-level=warn")
	if err != nil {
		return 0, 0, err
	}
	if err := errors.Join(write(0), b.connectIdly(ctx, shape.authenticated)); err != nil {
		return 0, 0, err
	}
	accepted = b.sendUntilRefused(ctx, shape)
	// Small events fill every buffer, and large ones the queues.
	for _, size := range []int{10_000, 10_000, 30_000, 30_000, 200_000, 200_000} {
		if err := write(size); err != nil {
			return 0, 0, err
		}
	}
	light := b.through(b.owner("t0"))
	for range lightLists {
		list := func() error { return light.do(ctx, http.MethodGet, "/api/v1/pods", "") }
		if list() != nil {
			// As client-go does after a 429.
			retried++
			always := func(error) bool { return true }
			if err := retry.OnError(wait.Backoff{Steps: 10, Duration: time.Second}, always, list); err != nil {
				return 0, 0, err
			}
		}
		time.Sleep(500 * time.Millisecond)
	}
	return accepted, retried, nil
}

func (b *bench) connectIdly(ctx context.Context, authenticated bool) error {
	token := b.owner("idler")
	for range idleConnections {
		if authenticated {
			if err := b.through(token).do(ctx, http.MethodGet, "/version", ""); err != nil {
				return err
			}
			continue
		}
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", strings.TrimPrefix(b.proxy.URL, "https://"))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = connection.Close() })
	}
	return nil
}

func (b *bench) sendUntilRefused(ctx context.Context, shape hoard) int64 {
	abreast, each := 1, math.MaxInt
	if shape.body != "" {
		abreast, each = 20, 1
	}
	var sent, accepted atomic.Int64
	var sending sync.WaitGroup
	deadline := time.Now().Add(sendFor)
	for i := range hoarders {
		token := b.owner(fmt.Sprint("hoarder-", i), "t3")
		shared := b.proxy.SlowReader(token)
		for range abreast {
			sending.Go(func() {
				for n := 0; n < each && time.Now().Before(deadline); n++ {
					sender := shared
					if shape.apart {
						sender = b.proxy.SlowReader(token)
					}
					if !shape.send(ctx, client{sender, b.proxy.URL}, int(sent.Add(1))) {
						return
					}
					accepted.Add(1)
				}
			})
		}
	}
	sending.Wait()
	return accepted.Load()
}

func (h hoard) send(ctx context.Context, sender client, i int) (accepted bool) {
	request, err := http.NewRequestWithContext(ctx, h.method, sender.url+h.path(i), strings.NewReader(h.body))
	if err != nil {
		return false
	}
	maps.Copy(request.Header, h.header)
	response, err := sender.Do(request) //nolint:bodyclose // It stays open and unread until the context ends.
	return err == nil && response.StatusCode/100 == 2
}

// noise is text that does not compress to nothing.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}
