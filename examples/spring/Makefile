# The last step starts the service once, with no database, to archive the classes that it loads.
target/shop.jsa: pom.xml $(shell find src -type f)
	@rm -rf target && mkdir target
	@mvn --batch-mode --quiet package -Dmaven.test.skip >target/maven.log 2>&1 \
		|| { cat target/maven.log; exit 1; }
	@java -Djarmode=tools -jar target/shop.jar extract --destination target/app
	@BUG= java -XX:ArchiveClassesAtExit=$@ -Xlog:disable -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
		-Dspring.context.exit=onRefresh -jar target/app/shop.jar \
		--spring.datasource.url=jdbc:postgresql:unused --shipping.url=unused
