package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantgate/tenantgate/e2e/cluster"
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
	// Requests with a body are costly only until they are answered, so they all go at once.
	method, body string
	header       http.Header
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
		{what: "lists as YAML", path: same("/api/v1/secrets?limit=1"), header: http.Header{"Accept": {"application/yaml"}}},
		{
			what: "node patches of 20,000 labels", path: same("/api/v1/nodes/n0?dryRun=All"), method: http.MethodPatch,
			header: http.Header{"Content-Type": {"application/merge-patch+json"}}, body: `{"metadata":{"labels":{` + strings.Join(labels, ",") + `}}}`,
		},
		{
			what: "reviews of 2 MB of rules", path: same("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"), method: http.MethodPost,
			header: http.Header{"Content-Type": {"application/json"}}, body: `{"spec":{"namespace":"t3-4"}}`,
		},
	}
}

// hoards has one tenant take all that its limits allow. It fails if another is not served meanwhile, or the proxy passes the chart's limit.
func (b *bench) hoards(ctx context.Context) (string, error) {
	deployment, err := b.Client.AppsV1().Deployments(cluster.Release).Get(ctx, cluster.Proxy, metav1.GetOptions{})
	if err = errors.Join(err, b.loadHoard(ctx)); err != nil {
		return "", err
	}
	limit := deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory()
	var table strings.Builder
	table.WriteString("\n| The tenant's unread requests | Accepted | Peak memory |\n| --- | --- | --- |")
	for _, shape := range hoardShapes() {
		accepted, err := b.hoard(ctx, shape)
		peak := takePeakMemory(b.proxy.Process)
		if err == nil && limit.CmpInt64(int64(peak.total)) < 0 {
			err = fmt.Errorf("the proxy took %s, and the chart allows %s", peak, limit)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", shape.what, err)
		}
		fmt.Fprintf(&table, "\n| %s | %d | %s |", shape.what, accepted, peak)
	}
	return table.String(), nil
}

func (b *bench) loadHoard(ctx context.Context) (err error) {
	admin := b.direct(b.adminToken())
	create := func(path, manifest string) { err = errors.Join(err, admin.do(ctx, http.MethodPost, path, manifest)) }
	create(hoardPath, `{"metadata":{"name":"written"}}`)
	for i := range namespacesEach {
		create(fmt.Sprint("/api/v1/namespaces/t3-", i, "/secrets"), fmt.Sprintf(`{"metadata":{"name":"large"},"stringData":{"filler":%q}}`, noise(700_000)))
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/t3-4/"
	create(rbac+"roles", `{"metadata":{"name":"long"},"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["get"],"resourceNames":["a"`+strings.Repeat(`,"a"`, 50_000)+`]}]}`)
	for i := range 10 {
		create(rbac+"rolebindings", fmt.Sprintf(`{"metadata":{"name":"long-%d"},"roleRef":{"kind":"Role","name":"long"},"subjects":[{"kind":"Group","name":"t3"}]}`, i))
	}
	return err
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
	abreast, each := 2, math.MaxInt
	if shape.body != "" {
		abreast, each = 200, 1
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
					sender := shared
					if shape.apart {
						sender = b.proxy.SlowReader(token)
					}
					if taken, err := shape.send(ctx, client{sender, b.proxy.URL}, int(sent.Add(1))); !taken {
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

func (h hoard) send(ctx context.Context, sender client, i int) (accepted bool, err error) {
	request, err := http.NewRequestWithContext(ctx, h.method, sender.url+h.path(i), strings.NewReader(h.body))
	if err != nil {
		return false, err
	}
	maps.Copy(request.Header, h.header)
	response, err := sender.Do(request) //nolint:bodyclose // It stays open and unread until the context ends.
	if err != nil || response.StatusCode == http.StatusTooManyRequests {
		return false, err
	}
	// The API server runs out of time for some of the costly writes.
	if response.StatusCode/100 != 2 && (h.body == "" || response.StatusCode != http.StatusGatewayTimeout) {
		return false, errors.New(response.Status)
	}
	return true, nil
}

// noise is text that does not compress to nothing.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}
