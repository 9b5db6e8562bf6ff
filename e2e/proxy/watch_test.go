package proxy

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/e2e/cluster"
	. "github.com/tenantgate/tenantgate/e2e/harness"
)

const streamedList = "?watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"

func TestJoiningAndLeavingAnOpenWatch(t *testing.T) {
	w := NewWorld(t)
	w.ConfigMap("@a-1/own", "@b-1/moved")
	for _, ann := range []*Actor{w.Ann, w.Ann.HTTP1()} {
		spaces, pool, maps := ann.Watch(Namespaces+"?watch=1"), ann.Watch(Nodes+"?watch=true"), ann.Watch(ConfigMaps+"?watch=1")
		spaces.Expect("ADDED @a-1", "ADDED @a-2")
		pool.Expect("ADDED @n-a")
		maps.Expect("ADDED @a-1/own")

		w.Admin.Label(Nodes+"/@n-b", `pool: "@a"`).Succeeds()
		pool.Expect("ADDED @n-b")
		w.Namespace("@b-1", "@a")
		spaces.Expect("ADDED @b-1")
		w.AwaitAttached("@b-1", "@a")
		maps.Expect("ADDED @b-1/moved")
		w.Admin.Label(Namespaces+"/@b-1/configmaps/moved", "step: one").Succeeds()
		maps.Expect("MODIFIED @b-1/moved")

		w.Admin.Label(Nodes+"/@n-b", `pool: "@b"`).Succeeds()
		Lacks(t, pool.Expect("DELETED @n-b").Text, `"pool":"@b"`)
		w.Namespace("@b-1", "@b")
		// The companion's record of the first move is a write of its own, which the watch may have sent.
		spaces.ExpectAfterAny("MODIFIED @b-1", "DELETED @b-1")
		w.AwaitAttached("@b-1", "@b")
		maps.Expect("DELETED @b-1/moved")
		w.Admin.Label(Namespaces+"/@b-1/configmaps/moved", "step: two").Succeeds()
		w.Admin.Label(Namespaces+"/@a-1/configmaps/own", fmt.Sprintf("at: t%d", time.Now().UnixNano())).Succeeds()
		maps.Expect("MODIFIED @a-1/own")
	}
}

func TestTenantEditsReachAnOpenWatch(t *testing.T) {
	w := NewWorld(t)
	w.Node("@n-c", `rack: "@c"`)
	pool, owned := w.Ann.Watch(Nodes+"?watch=1"), w.Ann.Watch(Tenants+"?watch=1&labelSelector=!nothing")
	pool.Expect("ADDED @n-a")
	owned.Expect("ADDED @a")
	w.Apply(`{kind: Tenant, metadata: {name: "@c"}, spec: {owners: [{kind: User, name: "@ann"}], nodeSelector: {rack: "@c"}}}`)
	pool.Expect("ADDED @n-c")
	// The companion may still be writing the status of her first Tenant.
	Becomes(t, Patience, "her second Tenant", func() string { return owned.Next(Patience).String() }, "ADDED @c")

	// Now no one selector says it all, so the proxy itself must see objects come and go.
	w.Admin.Label(Nodes+"/@n-b", `rack: "@c"`).Succeeds()
	pool.Expect("ADDED @n-b")
	w.Admin.Label(Nodes+"/@n-b", `rack: "@secret"`).Succeeds()
	Lacks(t, pool.Expect("DELETED @n-b").Text, "@secret")
	w.Admin.Patch(Tenants+"/@c", `{spec: {nodeSelector: {rack: "@secret"}}}`).Succeeds()
	pool.Expect("DELETED @n-c", "ADDED @n-b")

	w.Admin.Remove(Tenants + "/@c").Succeeds()
	pool.Expect("DELETED @n-b")
	w.Admin.Patch(Tenants+"/@a", `{spec: {owners: []}}`).Succeeds()
	pool.Expect("DELETED @n-a", "ERROR 410", "END")
}

// awaitResumable waits until each replica resumes a watch from the list of another, which it does some time after the
// last change.
func awaitResumable(w *World, replicas ...*cluster.Server) {
	w.Helper()
	for _, replica := range replicas {
		Becomes(w, Patience, "a resumed watch", func() string {
			from := w.Admin.Get(Namespaces + "/@a-1/configmaps").List().ResourceVersion
			// Another token of hers has no list of its own to go by.
			ann := w.Bearer(w.Site.Tokens.Issue(authenticationv1.UserInfo{Username: w.Real("@ann")})).Via(replica)
			return ann.Watch(ConfigMaps + "?watch=1&timeoutSeconds=1&resourceVersion=" + from).Next(Patience).String()
		}, "END")
	}
}

// This runs alone, since an edit of the admin role by another test would rightly refuse a resume.
func TestResuming(t *testing.T) {
	w := Shared.World(t)
	awaitResumable(w, w.Site.Proxy, Stripping)
	from := func(path string) string {
		return path + "?watch=1&resourceVersion=" + w.Ann.Get(path).List().ResourceVersion
	}
	maps, spaces, pool := from(ConfigMaps), from(Namespaces), from(Nodes)
	w.ConfigMap("@b-1/hidden", "@a-1/missed")
	w.Ann.Watch(maps).Expect("ADDED @a-1/missed")
	w.Ann.Via(Stripping).Watch(maps).Expect("ADDED @a-1/missed")

	w.Namespace("@a-3", "@a")
	w.Ann.AwaitRight("watch", "configmaps", "@a-3")
	w.Ann.Watch(spaces).Expect("ADDED @a-3")
	w.Namespace("@b-1", "@a")
	w.Admin.Patch(Tenants+"/@a", `{spec: {nodeSelector: {pool: "@b"}}}`).Succeeds()
	for _, ann := range []*Actor{w.Ann, w.Ann.Via(Stripping)} {
		ann.ComesToSee(Promise, Nodes, "@n-b")
		ann.ComesToSee(Promise, ConfigMaps, "@a-1/missed @b-1/hidden")
		ann.Watch(maps).Expect("ERROR 410", "END")
		ann.Watch(pool).Expect("ERROR 410", "END")
	}
	w.Namespace("@b-1", "@b")
	// A replica cannot know what changed before it started.
	pool = from(Nodes)
	w.Admin.Label(Nodes+"/@n-b", "later: change").Succeeds()
	w.Ann.Via(w.Site.Replica(t)).Watch(pool).Expect("ERROR 410")
	w.Ann.Watch(pool).Expect("MODIFIED @n-b")

	// A client that gains the whole kind lacks the rest of it.
	awaitResumable(w, w.Site.Proxy)
	maps = from(ConfigMaps)
	open := w.Ann.Watch(maps)
	right := w.Grant(w.Ann, `{apiGroups: [""], resources: [configmaps], verbs: [list, watch]}`)
	open.Expect("ERROR 410")
	w.Ann.Get(maps).Fails(410)
	w.Ann.Via(Stripping).Get(maps).Fails(410)

	// And one that loses it holds too much.
	maps = from(ConfigMaps)
	open = w.Ann.Watch(maps)
	w.ConfigMap("@b-1/seen")
	open.Expect("ADDED @b-1/seen")
	raw, err := w.Ann.Open(t.Context(), http.MethodGet, maps, "")
	Check(t, err)
	defer raw.Body.Close()
	w.Admin.Remove(right).Succeeds()
	open.Expect("END")
	if _, err := io.Copy(io.Discard, raw.Body); err == nil {
		t.Error("the watch was closed, not reset, so an informer would resume")
	}
	w.Ann.Watch(maps).Expect("ERROR 410")
}

func TestStreamedListEndsWithOneBookmark(t *testing.T) {
	w := NewWorld(t)
	w.Apply(`{kind: Tenant, metadata: {name: "@empty"}, spec: {owners: [{kind: User, name: "@eve"}]}}`)
	eve := w.User("@eve")
	eve.ComesToSee(Promise, Tenants, "@empty")
	w.ConfigMap("@a-2/c")
	for _, stream := range []struct {
		who     *Actor
		path    string
		objects []string
	}{
		{w.Ann, Nodes, []string{"ADDED @n-a"}}, {w.Ann, ConfigMaps, []string{"ADDED @a-2/c"}}, {w.Ann, "/api/v1/pods", nil},
		{eve, Nodes, nil}, {eve, Namespaces, nil}, {eve, ConfigMaps, nil},
	} {
		watch := stream.who.Watch(stream.path + streamedList + "&timeoutSeconds=2")
		Contains(t, watch.Expect(append(stream.objects, "BOOKMARK")...).Text, `"k8s.io/initial-events-end":"true"`)
		for event := watch.Next(Patience); event.Type != "END"; event = watch.Next(Patience) {
			Equal(t, "after the end of "+stream.path, []any{event.Type, event.Object.Annotations}, []any{"BOOKMARK", map[string]string(nil)})
		}
	}
	quiet := w.Ann.Watch(Nodes + "?watch=1&sendInitialEvents=false&resourceVersionMatch=NotOlderThan")
	w.Admin.Label(AnnsNode, "a: b").Succeeds()
	quiet.Expect("MODIFIED @n-a")
}

func TestWatchOverWebSocket(t *testing.T) {
	w := NewWorld(t)
	token := base64.RawURLEncoding.EncodeToString([]byte(w.Ann.Config.BearerToken))
	Contains(t, token, "-", "_")
	dial := func(path, token string) (*websocket.Conn, error) {
		config := Got(websocket.NewConfig(strings.Replace(w.Site.Proxy.URL, "https", "wss", 1)+w.Real(path), "https://dashboard.example.com"))
		config.TlsConfig, config.Protocol = Trusting(w.Site.Proxy.CA), []string{"base64url.bearer.authorization.k8s.io." + token, "base64.binary.k8s.io"}
		return config.DialContext(t.Context())
	}
	if _, err := dial(Nodes+"?watch=1", "anVuaw"); err == nil {
		t.Error("a junk token opened a watch")
	}
	w.ConfigMap("@a-1/first", "@b-1/hidden")
	// The last is forwarded, for comparison.
	for path, object := range map[string]string{Nodes: "Node @n-a", ConfigMaps: "ConfigMap @a-1/first", Namespaces + "/@a-1/configmaps": "ConfigMap @a-1/first"} {
		socket := Got(dial(path+"?watch=1", token))
		Equal(t, "protocol", socket.Config().Protocol, []string{"base64.binary.k8s.io"})
		for _, want := range []string{"ADDED", "MODIFIED"} {
			var e Event
			Check(t, socket.SetReadDeadline(time.Now().Add(Promise)))
			Check(t, websocket.JSON.Receive(socket, &e))
			Equal(t, path, w.Short(e.Type+" "+e.Object.Kind+" "+KeyOf(&e.Object)), want+" "+object)
			if want == "ADDED" {
				for _, object := range []string{Nodes + "/@n-b", Namespaces + "/@b-1/configmaps/hidden", AnnsNode, Namespaces + "/@a-1/configmaps/first"} {
					w.Admin.Label(object, fmt.Sprintf("at: t%d", time.Now().UnixNano())).Succeeds()
				}
			}
		}
		Check(t, socket.Close())
	}
}

// Whatever the selector, a tenant's watch is event for event what the API server sends for the same objects.
func TestSelectorsShareAWatchAndEqualTheAPIServers(t *testing.T) {
	w := NewWorld(t)
	proxy := w.Site.Replica(t)
	object := func(key, labels string) {
		namespace, name, _ := strings.Cut(key, "/")
		w.Apply(fmt.Sprintf(`{kind: Secret, metadata: {namespace: %q, name: %s, labels: {%s}}, type: example.com/%[2]s}`, namespace, name, labels))
	}
	object("@a-1/early", "app: web")
	type pair struct{ through, direct watch.Interface }
	pairs := map[string]pair{}
	open := func(contentType string, options metav1.ListOptions) {
		client := func(a *Actor) corev1client.CoreV1Interface {
			return a.With(func(c *rest.Config) { c.ContentType = contentType }).Typed().CoreV1()
		}
		through := client(w.Ann.Via(proxy)).Secrets("")
		resumed := options
		resumed.ResourceVersion = Got(through.List(t.Context(), options)).ResourceVersion
		for _, options := range []metav1.ListOptions{options, resumed} {
			pairs[fmt.Sprint(contentType, options)] = pair{Got(through.Watch(t.Context(), options)), Got(client(w.Admin).Secrets(w.Real("@a-1")).Watch(t.Context(), options))}
		}
	}
	upstream := func() float64 { return proxy.Metric("tenantgate_upstream_watches") }
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		for _, options := range []metav1.ListOptions{{}, {LabelSelector: "app=web"}, {LabelSelector: "app notin (db)"}, {FieldSelector: "metadata.name!=other"}} {
			open(contentType, options)
		}
	}
	bens := w.Ben.Via(proxy).Watch(secrets+"?watch=1&labelSelector=app", "Accept: application/json, */*")
	object("@b-1/hidden", "app: web")
	bens.Expect("ADDED @b-1/hidden")
	Becomes(t, Patience, "upstream watches, one for each format", upstream, 2)
	open(runtime.ContentTypeJSON, metav1.ListOptions{FieldSelector: "type!=example.com/other", LabelSelector: "app=web"})
	Equal(t, "and one for each watch by a field of the kind", upstream(), 4)

	for _, labels := range []string{"app: db", "app: web", "app: web, v: two", "v: three"} {
		for _, key := range []string{"@a-1/early", "@a-1/other", "@b-1/early"} {
			object(key, labels)
		}
	}
	object("@a-1/other", "app: web")
	w.Admin.Remove(Namespaces + "/@a-1/secrets/other").Succeeds()
	w.Admin.Remove(Namespaces + "/@a-1/secrets/early").Succeeds()
	object("@a-1/last", "app: web")
	for name, pair := range pairs {
		for last := false; !last; {
			want := <-pair.direct.ResultChan()
			select {
			case have := <-pair.through.ResultChan():
				Equal(t, name, have, want)
			case <-time.After(Promise):
				t.Fatalf("%s: no %s", name, want.Type)
			}
			secret, _ := want.Object.(*corev1.Secret)
			last = secret.Name == "last"
		}
	}
}

func TestAWatchFromBeforeTheRingCatchesUp(t *testing.T) {
	w := NewWorld(t)
	proxy := w.Site.Replica(t)
	var listed string
	// The reviews of the new RoleBindings must have settled.
	Becomes(t, Patience, "a list to resume from", func() string {
		listed = w.Ben.Via(proxy).Get(ConfigMaps).List().ResourceVersion
		return w.Ben.Via(proxy).Watch(ConfigMaps + "?watch=1&timeoutSeconds=1&resourceVersion=" + listed).Next(Patience).String()
	}, "END")
	w.ConfigMap("@b-1/missed", "@a-1/c")
	// A version that has not come must not keep the others from sharing.
	w.Ben.Via(proxy).Watch(ConfigMaps + "?watch=1&resourceVersion=999999999")
	anns := w.Ann.Via(proxy).Watch(ConfigMaps + "?watch=1")
	anns.Expect("ADDED @a-1/c")
	bens := w.Ben.Via(proxy).Watch(ConfigMaps + "?watch=1&resourceVersion=" + listed)
	bens.Expect("ADDED @b-1/missed")
	Becomes(t, Patience, "upstream watches", func() float64 { return proxy.Metric("tenantgate_upstream_watches") }, 2)
	w.ConfigMap("@a-1/later", "@b-1/later")
	anns.Expect("ADDED @a-1/later")
	bens.Expect("ADDED @b-1/later")
}
