"""What `tune` deploys: a program or a schedule for each range of message sizes."""
