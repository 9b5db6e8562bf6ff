// Command proxy is tenantgate: the proxy, its companion webhook, and the tools that go with them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by release builds.
var version string

// exitError ends the program with a code other than 1. One with no cause has already said why.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)

	err := newRootCommand().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{code: 1, cause: err}
	errors.As(err, &exit)
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "proxy:", strings.Join(strings.Fields(exit.cause.Error()), " "))
	}
	return exit.code
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "proxy",
		Short:         "tenantgate shows each tenant their part of a shared Kubernetes cluster",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newWebhookCommand(), newKubeconfigCommand(), newCheckCommand(), newExplainCommand(), newSelfTestCommand(), &cobra.Command{
		Use: "version", Short: "Print the build", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			built := version
			if info, ok := debug.ReadBuildInfo(); ok && built == "" {
				built = info.Main.Version
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), "tenantgate", built, runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
			return err
		},
	})
	return root
}
