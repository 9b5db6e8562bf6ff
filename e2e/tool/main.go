// Command tool gets the control plane's programs, for the Makefile.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tenantgate/tenantgate/e2e/programs"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: tool NAME prints the path of one program. tool all gets them all, and meanwhile builds bin/proxy")
	}
	if os.Args[1] == "all" {
		if _, err := programs.FindTools(context.Background(), "bin"); err != nil {
			log.Fatal(err)
		}
		return
	}
	path, err := programs.FindTool(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path)
}
