# Add these two sections to your own prometheus.yml, and put alerts.yml and the token beside it.
rule_files:
  - alerts.yml

scrape_configs:
  # The rule SkerryControllerDown goes by this name.
  - job_name: skerry
    scrape_interval: 30s
    authorization:
      # skerry token create --dashboard --ttl unlimited --out skerry.token
      credentials_file: skerry.token
    # With DashboardCertificate in slurm.conf:
    # scheme: https
    static_configs:
      # DashboardAddress in slurm.conf.
      - targets: ["localhost:6820"]
      # With standbys, list every controller, and give them one label:
      # - targets: ["c1:6820", "c2:6820", "c3:6820"]
      #   labels: {failover: tux}
