package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

// kubelet stands in for one, on Kubernetes' own streaming server. Its containers are a folder.
type kubelet struct {
	dir  string
	logs chan string
}

func (k kubelet) ExecInContainer(ctx context.Context, _, _, _ string, command []string, in io.Reader, out, errOut io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	process := exec.CommandContext(ctx, command[0], command[1:]...)
	process.Dir, process.Stdin, process.Stdout, process.Stderr, process.WaitDelay = k.dir, in, out, errOut, time.Second
	return process.Run()
}

func (k kubelet) AttachContainer(_ context.Context, _, _, _ string, in io.Reader, out, _ io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize) error {
	err := shout(in, out)
	// Hanging up on unread input would reset the connection, and could lose the output.
	_, _ = io.Copy(io.Discard, in)
	return err
}

func (k kubelet) PortForward(_ context.Context, _, _ string, _ int32, stream io.ReadWriteCloser) error {
	return errors.Join(shout(stream, stream), stream.Close())
}

func shout(in io.Reader, out io.Writer) error {
	line, err := bufio.NewReader(in).ReadString('\n')
	if err == nil {
		_, err = io.WriteString(out, strings.ToUpper(line))
	}
	return err
}

func (k kubelet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	options, _ := remotecommand.NewOptions(r)
	switch strings.Split(r.URL.Path, "/")[1] {
	case "exec":
		remotecommand.ServeExec(w, r, k, "", "", "", r.URL.Query()["command"], options, patience, patience, remotecommand.SupportedStreamingProtocols)
	case "attach":
		remotecommand.ServeAttach(w, r, k, "", "", "", options, patience, patience, remotecommand.SupportedStreamingProtocols)
	case "portForward":
		portforward.ServePortForward(w, r, k, "", "", &portforward.V4Options{}, patience, patience, portforward.SupportedProtocols)
	case "containerLogs":
		for line := "first"; line != ""; line = <-k.logs {
			if r.URL.Query().Get("timestamps") == "true" {
				line = time.Now().UTC().Format(time.RFC3339Nano) + " " + line
			}
			fmt.Fprintln(w, line)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// start runs kubectl in the background, and returns a function that reads its next line.
func (a *actor) start(commandLine string, environment ...string) (nextLine func(time.Duration) string) {
	command := a.w.site.Command(a.w.Context(), a.kubeconfig(), tools.Kubectl, strings.Fields(a.w.real(commandLine))...)
	command.Env = append(command.Env, environment...)
	return a.launch(command, got(command.StdoutPipe()))
}

func (a *actor) launch(command *exec.Cmd, output io.Reader) (nextLine func(time.Duration) string) {
	printed, lines := bufio.NewScanner(output), make(chan string, 100)
	check(a.w, command.Start())
	go func() {
		for printed.Scan() {
			lines <- a.w.short(printed.Text())
		}
		_ = command.Wait()
	}()
	return func(within time.Duration) string {
		select {
		case line := <-lines:
			return line
		case <-time.After(within):
			return "nothing within " + within.String()
		}
	}
}

// runWeb makes the pod web in a-1, on a node that a kubelet serves.
func (w *world) runWeb() kubelet {
	k := kubelet{w.TempDir(), make(chan string)}
	port := strings.TrimPrefix(w.site.Serve(k).URL, "https://127.0.0.1:")
	w.admin.patch(annsNode+"/status", `{status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: `+port+`}}}}`).succeeds()
	w.pod("@a-1", "web", "@n-a")
	return k
}

func TestStreams(t *testing.T) {
	w := newWorld(t)
	k := w.runWeb()
	byCertificate := w.certified(w.site.CA.Issue(w.real("@ann")))

	for _, websockets := range []string{"true", "false"} {
		for _, ann := range []*actor{w.ann, byCertificate} {
			protocol := []string{"KUBECTL_REMOTE_COMMAND_WEBSOCKETS=" + websockets, "KUBECTL_PORT_FORWARD_WEBSOCKETS=" + websockets}
			kubectl := func(command, input string) output {
				return ann.run(tools.Kubectl, "-n @a-1 "+command, input, protocol...)
			}
			// A WebSocket upgrade is a GET and a SPDY one a POST, so the verbose log shows that there was no fallback.
			method, other := `verb="GET" url="`+w.site.proxy.URL+"/api/v1/namespaces/@a-1/pods/web/exec", "POST"
			if websockets == "false" {
				method, other = strings.Replace(method, "GET", "POST", 1), "fallback"
			}
			lacks(t, kubectl("-v=6 exec -i web -- tr a-z A-Z", "hello").succeeds("HELLO", method), other)
			kubectl("attach -i web", "attached\n").succeeds("ATTACHED")

			content, local := strings.Repeat("0123456789", 400_000), t.TempDir()
			check(t, os.WriteFile(local+"/sent", []byte(content), 0o600))
			kubectl("cp "+local+"/sent web:./file", "").succeeds()
			kubectl("cp web:file "+local+"/back", "").succeeds()
			equal(t, "a file copied there and back", string(got(os.ReadFile(local+"/back"))) == content, true)

			listening := cluster.FreePort()
			contains(t, ann.start("-n @a-1 port-forward --address 127.0.0.1 web "+listening+":80", protocol...)(patience), "Forwarding from")
			connection := got((&net.Dialer{}).DialContext(t.Context(), "tcp", "127.0.0.1:"+listening))
			fmt.Fprintln(connection, "forwarded")
			equal(t, "through the port", got(bufio.NewReader(connection).ReadString('\n')), "FORWARDED\n")
			check(t, connection.Close())
		}
	}
	for _, environment := range []string{"DISABLE_HTTP2=1", "DISABLE_HTTP2="} {
		next := w.ann.start("-n @a-1 logs -f web", environment)
		equal(t, "the log so far", next(patience), "first")
		k.logs <- "second"
		equal(t, "the next line", next(patience), "second")
		k.logs <- ""
	}
	w.ben.kubectl("-n @a-1 exec web -- true").exits(1, "Forbidden")
}
