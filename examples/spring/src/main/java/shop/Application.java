package shop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

@SpringBootApplication(proxyBeanMethods = false)
public class Application {
    public static void main(String[] args) {
        Mistakes.switchOn(System.getenv().getOrDefault("BUG", ""));
        SpringApplication.run(Application.class, args);
    }
}
