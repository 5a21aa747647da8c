FROM e2bdev/base
WORKDIR /app
COPY sales.txt .
