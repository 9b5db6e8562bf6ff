package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

func TestAPIServerGoesAwayAndComesBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check(t, s.install(t.Context(), "{standalone: true, proxy: {extraArgs: [--max-staleness=8s, --request-timeout=5s]}}", 0))
	w := s.world(t)
	ann := w.certified(s.CA.Issue(w.real("@ann")))
	ann.sees(nodes, "@n-a")
	w.bind("@a-1", "view", "@ann")
	ann.comesToSee(patience, namespaces+"/@a-1/pods", "")
	watch, late := ann.watch(nodes+"?watch=1"), got(s.NewServer(t.Context(), cluster.Proxy))
	watch.expect("ADDED @n-a")

	// The open informer goes on. After the outage it will not come back, though the others do.
	roles := s.Client.RbacV1().ClusterRoles()
	role := got(roles.Get(t.Context(), cluster.Proxy, metav1.GetOptions{}))
	role.ResourceVersion = ""
	narrowed := role.DeepCopy()
	for i, rule := range narrowed.Rules {
		narrowed.Rules[i].Resources = slices.DeleteFunc(rule.Resources, func(resource string) bool { return resource == "rolebindings" })
	}
	got(roles.Update(t.Context(), narrowed, metav1.UpdateOptions{}))

	s.API.Kill()
	// The error comes if a review of her rights was under way.
	if last := watch.next(watch.within).String(); last != "END" {
		equal(t, "the watch's last event", last, "ERROR 503")
		watch.expect("END")
	}
	ann.get(namespaces + "/@a-1/pods").fails(502)
	w.user("@new").get(nodes).fails(503)
	if code := ann.get(nodes).code; code != 502 && code != 503 {
		t.Errorf("a filtered list got %d", code)
	}
	becomes(t, 10*time.Second, "readiness", func() int { return readiness(s.proxy) }, 503)
	ann.get(nodes).fails(503, "cut off")
	ann.label(annsNode, "a: b").fails(503)

	check(t, late.Launch())
	becomes(t, patience, "a replica with empty caches", func() int { return readiness(late) }, 503)
	ann.via(late).get(nodes).fails(503, "not ready")

	check(t, s.StartAPI(t.Context()))
	for replica, cause := range map[*cluster.Server]string{s.proxy: "has been cut off", late: "is not filled yet"} {
		becomes(t, patience, cause, func() bool {
			return strings.Contains(ann.via(replica).get(nodes).body, "the cache of rolebindings "+cause)
		}, true)
		ann.via(replica).get(nodes).fails(503)
		equal(t, "readiness", readiness(replica), 503)
		ann.via(replica).comesToSee(patience, namespaces+"/@a-1/pods", "")
	}
	got(roles.Update(t.Context(), role, metav1.UpdateOptions{}))
	for _, replica := range []*cluster.Server{s.proxy, late} {
		ann.via(replica).comesToSee(patience, nodes, "@n-a")
	}
	w.admin.patch(tenants+"/@b", `{spec: {owners: [{kind: User, name: "@ann"}]}}`).succeeds()
	ann.comesToSee(promise, nodes, "@n-a @n-b")
	w.ben.comesToSee(promise, nodes, "403")

	// Neither of these closes a connection, and without etcd the API server even answers pings.
	for _, process := range []*cluster.Process{s.API, s.Storage} {
		thaw := process.Freeze()
		ann.get(namespaces + "/@a-1/pods/none").fails(502)
		becomes(t, 10*time.Second, "readiness", func() int { return readiness(s.proxy) }, 503)
		ann.get(nodes).fails(503, "cut off")
		thaw()
		ann.comesToSee(patience, nodes, "@n-a @n-b")
	}
}

func TestCredentialsAreReplacedWithoutARestart(t *testing.T) {
	w := newWorld(t)
	// A token that is bound to a Secret dies with it.
	w.apply(`{kind: Secret, metadata: {namespace: tenantgate, name: "@bound"}}`)
	mortal := w.admin.kubectl("-n tenantgate create token tenantgate --bound-object-kind=Secret --bound-object-name=@bound").succeeds()
	proxy := got(w.site.NewServer(t.Context(), cluster.Proxy))
	fresh := got(os.ReadFile(proxy.Mounts + "/token"))
	check(t, os.WriteFile(proxy.Mounts+"/token", []byte(w.real(mortal)), 0o600))
	check(t, proxy.Start(t.Context()))
	t.Cleanup(proxy.Kill)
	webhook := got(w.site.StartServer(t.Context(), cluster.Webhook))
	t.Cleanup(func() { webhook.Stop() })
	ann := w.ann.via(proxy)
	watch := ann.watch(nodes + "?watch=1")
	watch.expect("ADDED @n-a")

	ca := cluster.NewAuthority("next")
	pair := ca.Issue("next")
	serves := func(server *cluster.Server, ca []byte) bool {
		connection, err := tls.Dial("tcp", strings.TrimPrefix(server.URL, "https://"), trusting(ca))
		return err == nil && connection.Close() == nil
	}
	write := func(part func([]byte) []byte) {
		check(t, os.WriteFile(proxy.Mounts+"/token", part(fresh), 0o600))
		for _, server := range []*cluster.Server{proxy, webhook} {
			check(t, os.WriteFile(server.Mounts+"/etc/tenantgate/tls/tls.key", part(pair.Key), 0o600))
			check(t, os.WriteFile(server.Mounts+"/etc/tenantgate/tls/tls.crt", pair.Cert, 0o600))
		}
	}
	write(func(whole []byte) []byte { return whole[:len(whole)/2] })
	// The proxy tries the token, and both servers the pairs.
	for _, server := range []*cluster.Server{proxy, webhook} {
		becomes(t, patience, "the half-written key is read", func() bool { return strings.Contains(server.Log(), "key input") }, true)
	}
	becomes(t, patience, "the half-written token is tried", func() bool { return strings.Contains(proxy.Log(), "does not accept") }, true)
	ann.http1().sees(nodes, "@n-a")
	equal(t, "half-written, the old pairs serve", serves(proxy, proxy.CA) && serves(webhook, proxy.CA), true)

	write(func(whole []byte) []byte { return whole })
	becomes(t, patience, "the new pairs serve", func() bool { return serves(proxy, ca.PEM) && serves(webhook, ca.PEM) }, true)
	w.admin.remove(namespaces + "/tenantgate/secrets/@bound").succeeds()
	becomes(t, patience, "the old token", func() int { return w.bearer(w.real(strings.TrimSpace(mortal))).direct().get("/api").code }, 401)
	ann.with(func(c *rest.Config) { c.CAData = ca.PEM }).label(annsNode, "still: here").succeeds()
	watch.expect("MODIFIED @n-a")
}

func TestAbandonedWatchesLeaveNothing(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--log-level=warn")
	ann := w.ann.via(proxy)
	use := func() []float64 { return []float64{proxy.Metric("go_goroutines"), proxy.Metric("process_open_fds")} }
	ann.sees(configMaps, "")
	before := use()
	for wave := range 10 {
		ctx, abandon := context.WithCancel(t.Context())
		for i := range 200 {
			path, client := []string{configMaps, configMaps, nodes, namespaces + "/@a-1/pods"}[i%4], ann
			if i%20 == 0 {
				client = ann.http1()
			}
			equal(t, "status", got(client.open(ctx, http.MethodGet, path+"?watch=1", "")).StatusCode, 200) //nolint:bodyclose // Abandoned.
		}
		if wave == 0 {
			// One for nodes, and one for config maps.
			becomes(t, patience, "upstream watches", func() float64 { return proxy.Metric("tenantgate_upstream_watches") }, 2)
		}
		abandon()
	}
	becomes(t, patience, "upstream watches", func() float64 { return proxy.Metric("tenantgate_upstream_watches") }, 0)
	becomes(t, 2*patience, fmt.Sprint("goroutines and files are back at ", before), func() bool {
		now := use()
		return now[0] <= before[0]+12 && now[1] <= before[1]+4
	}, true)
}

func TestOneTenantsBurstDoesNotSplitASharedWatch(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t)
	w.configMap("@a-1/c")
	var idle []*watching
	for range 30 {
		idle = append(idle, w.ben.via(proxy).watch(configMaps+"?watch=1").patiently())
	}
	upstream := func() float64 { return proxy.Metric("tenantgate_upstream_watches") }
	becomes(t, patience, "upstream watches", upstream, 1)
	for i := range 20 {
		w.admin.patch(namespaces+"/@a-1/configmaps/c", fmt.Sprintf(`{data: {d: "%d%s"}}`, i, strings.Repeat("x", 900_000))).succeeds()
		equal(t, "upstream watches", upstream(), 1)
	}
	w.configMap("@b-1/after")
	for _, watch := range idle {
		watch.expect("ADDED @b-1/after")
	}
}
