# Areia on every node of a pool. docs/cluster.md has the steps around it.

variable "binary" {
  description = "The program, which every node has at this path"
  default     = "/usr/bin/areia"
}

variable "release" {
  description = "Any text. Change it to restart the nodes one by one, as after an upgrade"
  default     = "1"
}

variable "domain" {
  description = "NAME:PORT of the load balancer; NAME and *.NAME must resolve to it"
  type        = string
}

variable "object_store" {
  description = "https://HOST/BUCKET[/PREFIX]. Its key is the item object_store_credentials"
  default     = ""
}

variable "data" {
  default = "/var/lib/areia"
}

variable "port" {
  default = 7480
}

variable "node_pool" {
  default = "default"
}

variable "flags" {
  description = "Further options of `areia serve`"
  type        = list(string)
  default     = []
}

job "areia" {
  type      = "system"
  node_pool = var.node_pool

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  update {
    max_parallel     = 1
    min_healthy_time = "5s"
    # A node's first start builds the default templates.
    healthy_deadline  = "20m"
    progress_deadline = "30m"
  }

  group "node" {
    network {
      port "api" {
        static = var.port
      }
      port "peers" {
        static = 7481
      }
    }

    # Soon, because a node that stays away for two thirds of its lease loses its sandboxes.
    restart {
      attempts = 30
      interval = "1m"
      delay    = "1s"
      mode     = "delay"
    }

    service {
      provider = "nomad"
      name     = "areia"
      port     = "api"

      check {
        type     = "http"
        path     = "/health"
        interval = "2s"
        timeout  = "2s"
      }
    }

    task "serve" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "20s"

      config {
        command = "/bin/sh"
        args = concat([
          "${NOMAD_TASK_DIR}/leave-cgroup", var.binary, "serve",
          "--data", var.data,
          "--domain", var.domain,
          "--listen", "0.0.0.0:${var.port}",
          "--node-name", "${node.unique.name}",
          "--node-address", "${NOMAD_ADDR_peers}",
          "--seed-file", "${NOMAD_SECRETS_DIR}/seed",
          "--master-key-file", "${NOMAD_SECRETS_DIR}/master.key",
          ], var.object_store == "" ? [] : [
          "--object-store", var.object_store,
          "--object-store-credentials", "${NOMAD_SECRETS_DIR}/object-store",
        ], var.flags)
      }

      env {
        RELEASE = var.release
      }

      template {
        destination = "local/leave-cgroup"
        data        = <<-EOF
          # Nomad empties a task's cgroup when the task ends, and sandboxes must outlast it.
          set -e
          root=/sys/fs/cgroup
          if [ ! -e $root/cgroup.controllers ]; then
            for controller in cpu cpuacct freezer memory pids; do
              mkdir -p $root/$controller/areia
              echo $$ > $root/$controller/areia/cgroup.procs
            done
            exec "$@"
          fi
          exec systemd-run --quiet --scope --collect --property=Delegate=yes \
            --property=TasksMax=infinity -- "$@"
        EOF
      }

      template {
        destination = "secrets/env"
        env         = true
        perms       = "0600"
        data        = "AREIA_DATABASE={{ with nomadVar \"nomad/jobs/areia\" }}{{ .database.Value | toJSON }}{{ end }}"
      }

      template {
        destination = "secrets/seed"
        perms       = "0600"
        data        = "{{ with nomadVar \"nomad/jobs/areia\" }}{{ .seed }}{{ end }}"
      }

      template {
        destination = "secrets/master.key"
        perms       = "0600"
        data        = "{{ with nomadVar \"nomad/jobs/areia\" }}{{ .master_key }}{{ end }}"
      }

      template {
        destination = "secrets/object-store"
        perms       = "0600"
        data        = "{{ with nomadVar \"nomad/jobs/areia\" }}{{ .object_store_credentials }}{{ end }}"
      }

      # Only what Nomad sets aside: the server has left the cgroup that would enforce it.
      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
